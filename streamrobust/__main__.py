from streamrobust.cli import main

main()
