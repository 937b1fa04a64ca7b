"""Whether the fit can be trusted: one question a file. Each gives a finding, and none prints."""
