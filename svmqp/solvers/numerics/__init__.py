"""The numerical methods that several backends share."""
