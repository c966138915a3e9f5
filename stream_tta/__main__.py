from stream_tta.cli import main

main()
