"""The public functions. They check their arguments and delegate, and import what they need only when it is used."""
