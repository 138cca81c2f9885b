"""What the emitters of every target share."""
