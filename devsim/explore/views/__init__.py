"""The parts of the page. They run on the server's thread, and leave all slow work to a Worker."""
