"""Models side by side: `building` decides what the table says, and each format has a file that lays it out."""
