from caldrift.imports.importer import *  # noqa: F403
