"""Who a caller is, and what each kind of caller may ask and see."""
