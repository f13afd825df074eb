"""What explaining a model in a notebook takes: reading PyG's objects, and showing and applying answers."""
