STORM_THRESHOLD = 63


def sound_siren(knots):
    return knots >= STORM_THRESHOLD
