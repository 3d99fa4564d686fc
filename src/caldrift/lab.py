"""JupyterLab with the compendium's defaults: Markdown opens rendered. A user's own settings still come first."""

import os
from pathlib import Path

if __name__ == "__main__":
    folders = (os.environ.get("JUPYTER_CONFIG_PATH"), str(Path(__file__).with_name("jupyter")))
    os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, folders))

    from jupyterlab.labapp import main

    main()
