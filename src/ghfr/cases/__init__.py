"""Cases, with their probes, stored searches, shortlists, blind reviews and alerts, and the workbench users."""
