from flowmill.cli import main

raise SystemExit(main())
