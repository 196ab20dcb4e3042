# Runs an R source as the body of a function.
local({
  if (!requireNamespace("jsonlite", quietly = TRUE)) {
    stop("R scripts need the package jsonlite: install it, or do so in `setup`", call. = FALSE)
  }
  script <- function(inputs) NULL
  body(script) <- as.call(c(as.name("{"), parse(commandArgs(TRUE)[1], encoding = "UTF-8")))
  environment(script) <- globalenv()
  result <- script(jsonlite::read_json(Sys.getenv("FLOWMILL_INPUTS"), simplifyVector = TRUE))
  jsonlite::write_json(result, Sys.getenv("FLOWMILL_RESULT"), auto_unbox = TRUE, digits = NA, null = "null", na = "null")
})
