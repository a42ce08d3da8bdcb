"""Jobs from Telegram: our own bot, and the relay for an agent that has the bot."""
