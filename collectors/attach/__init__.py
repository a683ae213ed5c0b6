"""`record-run --attach`: gives a script that knows nothing of Runfolio the adapter that it would have made itself."""
