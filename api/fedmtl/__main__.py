from fedmtl.cli import main

raise SystemExit(main())
