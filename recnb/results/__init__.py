"""Results that open without data, a cache or torch."""
