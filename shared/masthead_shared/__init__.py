"""What every service builds on: messages, the stage contract, pixels, models and hosts."""
