"""Running one task on unsaved code, and looking into its page."""
