KNOTS_PER_MS = 1.94384


def to_fahrenheit(celsius):
    return celsius * 9 / 5 + 32
