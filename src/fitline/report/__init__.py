"""Text, charts and pages. Everything here formats; nothing here estimates."""
