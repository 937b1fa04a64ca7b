"""What Huber and MM fits share: each discounts the rows that lie far from its line."""
