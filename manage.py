#!/usr/bin/env python
from jobs.site.manage import main

if __name__ == "__main__":
    main("config.settings")
