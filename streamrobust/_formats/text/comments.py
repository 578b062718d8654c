"""Lines that are passed over, and the names that `np.savetxt` and its like write in one of them."""

import re

from streamrobust._formats.text.headings import are_units
from streamrobust._formats.text.numerals import is_number
from streamrobust._formats.text.records import cells_of

# How a comment begins unless the user says. A cell of only the mark, or a spreadsheet's error, begins a row.
USUAL_MARK = r" *(?!#N/A|#[A-Z_/0]+[!?])[#%](?![,;|])"
SMALL_WORDS = {"and", "at", "by", "for", "from", "is", "of", "on", "our", "the", "this", "with"}  # no names


def stated_mark(comment: str) -> str:
    return " *" + re.escape(comment.lstrip())


def has_usual_mark(line: str) -> bool:
    return re.match(USUAL_MARK, line) is not None


class CommentFilter:
    """Empties the comment lines in a file's blocks of whole lines, which must come in order.

    A line within a quoted cell is no comment.
    """

    def __init__(self, mark: str, separators: str) -> None:
        # Both branches begin with a fixed character, so that the search skips all others quickly.
        quoted_cell = rf'"(?<=[\n{re.escape(separators)}]")(?:[^"]++|"")*+(?:"|(?P<unclosed>\Z))'
        self._pattern = re.compile(rf"\n(?P<comment>{mark}.*)|{quoted_cell}")
        self._open_quote = ""  # a quote, if the last block ended within a cell
        self.first_comment: str | None = None

    def __call__(self, lines: str) -> str:
        prefix = self._open_quote
        self._open_quote = ""
        return self._pattern.sub(self._replacement, "\n" + prefix + lines)[1:].removeprefix(prefix)

    def unquote(self, line: str) -> str:
        """Keep a line if it is a comment too, but without quotes, which could join it to the next lines."""
        return line if self(line) == line else line.replace('"', "")

    def _replacement(self, match: re.Match[str]) -> str:
        if match["unclosed"] is not None:
            self._open_quote = '"'
        if match["comment"] is None:
            return match[0]
        self.first_comment = self.first_comment or match["comment"]
        return "\n"


def commented_names(above: list[str], separator: str, width: int, is_stated: bool) -> list[str] | None:
    """The names in the comment that ends the lines `above` the data, if it has one for each column.

    `is_stated` tells that the user says there is a header.
    """
    lines = [line.strip() for line in above if line.strip()]
    if lines and lines[-1].startswith("%\t") and len(cells_of(lines[-1], "\t")) == width:  # a row of units
        lines.pop()
    is_percent_a_mark = sum(line.startswith("%") for line in lines) > 1  # or else a name's, as in `% fat`
    units = None  # which are the names after all, if no line above has others
    for line in reversed(lines):
        if not has_usual_mark(line):
            break
        if re.fullmatch(r"[#%]+[-=\s]*[-=]", line):  # a rule below the names
            continue
        bare = line.lstrip("#%").strip()
        spellings = [bare, line] if line.startswith("#") or is_percent_a_mark else [line, bare]
        partings = [cells_of(spelling, separator) for spelling in spellings]
        partings += [cells_of(bare, ","), cells_of(bare, " ")]  # np.savetxt writes a header as it is given
        names = next((cells for cells in partings if _are_names(cells, width)), None)
        if names is None or (is_prose(bare, names) and not is_stated):
            break
        if len(set(names)) < width and len(lines) > 1:  # words that repeat are units, below the names
            continue
        if not are_units(names):
            return names
        units = names
    return units


def _are_names(cells: list[str], width: int) -> bool:
    if len(cells) != width or cells[0] in ("#", "%"):
        return False
    return not all(map(is_number, [cells[0].lstrip("#%"), *cells[1:]]))


def is_prose(line: str, cells: list[str]) -> bool:
    """Whether a line has as many parts as there are columns only by chance."""
    if not all(cells[1:]) or re.search(r":( |$)|[a-z]{3}\.$", line):
        return True
    if SMALL_WORDS.intersection(cells) or re.fullmatch(r"[A-Z][a-z]+( [a-z]{3,})+", line):
        return True
    without_units = (re.sub(r"^% | *[(\[].*[)\]]$", "", cell) for cell in cells)
    has_phrase = any(" " in cell for cell in without_units)
    return has_phrase and (len(cells) == 1 or re.search("[,;] ", line) is not None)
