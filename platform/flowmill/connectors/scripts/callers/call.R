# Runs an R source as the body of a function.
local({
  if (!requireNamespace("jsonlite", quietly = TRUE)) {
    stop("R scripts need the package jsonlite: install it, or do so in `setup`", call. = FALSE)
  }
  # With no locale set, R would take each byte of the source for a character.
  if (!l10n_info()[["UTF-8"]]) suppressWarnings(Sys.setlocale("LC_CTYPE", "C.UTF-8"))

  # What jsonlite would change passes through it as marked text.
  MARK <- paste0("flowmill", basename(tempfile("")))
  changed <- function(value, applies, change) {
    if (applies(value)) value <- change(value)
    if (is.list(value) && !inherits(value, "POSIXlt")) value[] <- lapply(value, changed, applies, change)
    value
  }

  # It reads the texts "NA", "NaN" and "Inf" in a list as numbers.
  text <- readLines(Sys.getenv("FLOWMILL_INPUTS"), warn = FALSE, encoding = "UTF-8")
  text <- gsub('(?<=[:,[]")(?=(NA|NaN|-?Inf)"[],}])', MARK, text, perl = TRUE, useBytes = TRUE)
  Encoding(text) <- "UTF-8"
  inputs <- jsonlite::parse_json(text, simplifyVector = TRUE, bigint_as_char = TRUE)
  inputs <- changed(inputs, is.character, function(texts) sub(MARK, "", texts, fixed = TRUE))

  script <- function(inputs) NULL
  body(script) <- as.call(c(as.name("{"), parse(commandArgs(TRUE)[1], encoding = "UTF-8")))
  environment(script) <- globalenv()
  result <- script(inputs)

  # It writes 15 digits of a number, which may have 17.
  in_full <- function(numbers) {
    numbers[] <- ifelse(is.finite(numbers), sprintf("%s%.17g", MARK, numbers), NA_character_)
    oldClass(numbers) <- setdiff(oldClass(numbers), "numeric")
    numbers
  }
  is_plain <- function(value) is.double(value) && all(oldClass(value) %in% c("AsIs", "scalar", "numeric"))
  result <- changed(result, is_plain, in_full)
  text <- jsonlite::toJSON(result, auto_unbox = TRUE, digits = NA, null = "null", na = "null")
  text <- gsub(sprintf('"%s([^"]*)"', MARK), "\\1", enc2utf8(text), perl = TRUE, useBytes = TRUE)
  writeLines(text, Sys.getenv("FLOWMILL_RESULT"), useBytes = TRUE)
})
