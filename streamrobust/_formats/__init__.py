"""One file for each format. Each says what it holds in the terms of `contents`; `registry` lists them."""
