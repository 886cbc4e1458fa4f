from jobs.site.manage import main

if __name__ == "__main__":
    main()
