from causalwm.cli import main

raise SystemExit(main())
