"""What a page calls the parts of the data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Terms:
    """Each takes an "s" in the plural."""

    table: str
    row: str
    column: str
    cell: str

    @staticmethod
    def of(image_shape: tuple[int, ...] | None) -> "Terms":
        return IMAGE if image_shape else TABLE

    def rows(self, count: int) -> str:
        return count_of(count, self.row)

    def columns(self, count: int) -> str:
        return count_of(count, self.column)


TABLE = Terms("table", "row", "column", "cell")
IMAGE = Terms("image", "pixel", "band", "value")


def count_of(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
