from caldrift.cli import main

raise SystemExit(main())
