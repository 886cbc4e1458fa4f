from html import escape

WIDTH, LABELS, ROW, TOP = 720, 190, 30, 48


def bar_chart(title, values, highlight):
    """Horizontal bars as SVG, the longest first. Names that start with `highlight` stand out."""
    scale = (WIDTH - LABELS - 80) / max(values.values())
    height = TOP + ROW * len(values) + 12
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" role="img" '
        'font-family="system-ui, sans-serif" font-size="14" fill="#1f2933">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{WIDTH}" height="{height}" rx="8" fill="#fff"/>',
        f'<text x="16" y="28" font-weight="600">{escape(title)}</text>',
    ]
    for row, (name, value) in enumerate(sorted(values.items(), key=lambda pair: -pair[1])):
        top, length = TOP + ROW * row, max(1, round(value * scale))
        colour = "#0b6e8a" if name.startswith(highlight) else "#b6c2cc"
        parts += [
            f'<text x="{LABELS - 10}" y="{top + 15}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LABELS}" y="{top}" width="{length}" height="20" rx="2" fill="{colour}"/>',
            f'<text x="{LABELS + length + 8}" y="{top + 15}">{value:,.0f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
