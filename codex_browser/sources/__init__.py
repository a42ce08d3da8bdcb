"""All that is known about each agent, one folder for each, behind the protocol in `base`."""
