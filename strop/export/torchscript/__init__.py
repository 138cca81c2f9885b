"""Make a ScriptModule that calls a model's compiled programs."""
