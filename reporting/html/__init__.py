"""From analyses to one self-contained page: view models here, markup in templates/, behaviour in static/."""
