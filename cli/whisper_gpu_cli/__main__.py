import sys

from whisper_gpu_cli.main import main

sys.exit(main())
