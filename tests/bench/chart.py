"""Draws wall time over the floor as an SVG bar chart."""

from html import escape

LEFT, UNIT, BAR, LONGEST = 330, 110, 13, 4.0
COLOURS = ["#1b6ac9", "#e0a030", "#8c8c8c", "#6aa86a", "#b070b0", "#c06050"]


def draw(ratios: dict[str, dict[str, float]]) -> str:
    """`ratios` maps each piece of work to each tool's ratio. Bars are cut at `LONGEST`."""
    tools = list(dict.fromkeys(tool for row in ratios.values() for tool in row))
    parts, y = [], 50
    for title, row in ratios.items():
        parts.append(
            f'<text x="{LEFT - 10}" y="{y + BAR * len(row) // 2 + 4}" text-anchor="end">{escape(title)}</text>'
        )
        for tool, ratio in row.items():
            width, colour = min(ratio, LONGEST) * UNIT, COLOURS[tools.index(tool)]
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{width:.0f}" height="{BAR - 2}" fill="{colour}"/>')
            parts.append(
                f'<text x="{LEFT + width + 5:.0f}" y="{y + 10}" font-size="11">{ratio:.2f}× {escape(tool)}</text>'
            )
            y += BAR
        y += 10
    floor = LEFT + UNIT
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="890" height="{y}" font-family="sans-serif" font-size="13">\n'
        '<rect width="100%" height="100%" fill="white"/>\n'
        '<text x="10" y="20" font-weight="bold">Wall time over the floor (shorter is faster)</text>\n'
        f'<text x="{floor}" y="40" text-anchor="middle">floor</text>\n'
        f'<line x1="{floor}" x2="{floor}" y1="44" y2="{y}" stroke="#bbb"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
