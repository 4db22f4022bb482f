"""Put the drivers on the model's regular steps, and fill their gaps."""
