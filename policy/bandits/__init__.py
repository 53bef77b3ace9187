"""One file per kind of policy. `registry` names them."""
