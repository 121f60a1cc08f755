"""The app that computes and stores the results of a locked plan."""
