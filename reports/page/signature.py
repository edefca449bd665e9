"""How a report's file is known from any other, without importing what makes one."""

FIRST_LINES = "<!doctype html>\n<!-- senesce report -->"
