"""The renderers. Each has `render(blocks)`, and a table of what it makes of each kind of block."""
