"""What a command line or an app calls: questions as a person types them in, and a `Document` out."""
