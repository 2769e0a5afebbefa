"""An agent that learns from replays of one state under other actions."""
