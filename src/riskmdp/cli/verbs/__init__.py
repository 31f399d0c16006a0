"""One file per verb, with `arguments` and `run`. Heavy imports wait until `run`, so that `--help` is quick."""
