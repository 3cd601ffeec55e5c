"""What every other package stands on: settings, time, randomness, errors and threads."""
