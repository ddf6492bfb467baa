"""Times Ingot beside other ways of running the same models. See `./dev bench --help`."""
