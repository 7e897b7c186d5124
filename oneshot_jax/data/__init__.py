"""Pictures, folders, archives, generated symbols and the download catalog."""
