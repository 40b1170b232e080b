"""The results as bars, a panel for each scenario."""

from html import escape

WIDTH, ROW, LABEL, BAR = 400, 18, 110, 220


def draw(panels):
    height = ROW * (max(map(len, panels.values())) + 2)
    parts = []
    for number, (title, values) in enumerate(panels.items()):
        left, top = 10 + WIDTH * (number % 2), ROW + height * (number // 2)
        parts.append(f'<text x="{left}" y="{top}" font-weight="bold">{escape(title)}</text>')
        for row, (name, value) in enumerate(sorted(values.items(), key=lambda pair: pair[1]), 1):
            y, length = top + ROW * row, BAR * value / max(values.values())
            colour, name = ("#1a7f37", "minimal_agent") if name == "ours" else ("#8c959f", name)
            shown = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
            parts += [
                f'<text x="{left}" y="{y}">{escape(name)}</text>',
                f'<rect x="{left + LABEL}" y="{y - 11}" width="{length:.1f}" height="13" fill="{colour}"/>',
                f'<text x="{left + LABEL + length + 5:.1f}" y="{y}">{shown}</text>',
            ]
    size = f'width="{2 * WIDTH}" height="{height * -(-len(panels) // 2)}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
