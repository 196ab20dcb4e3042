"""Each module registers its pages with `@page`, and is found by itself."""
