"""From raw columns, typed or text, to the numbers, dates and categories that they hold."""
