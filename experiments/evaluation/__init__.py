"""Running trackers through datasets, and scoring their boxes."""
