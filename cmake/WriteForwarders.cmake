# For each function that `objects` define, writes a second name into the linker script `aliases`, and
# a function that jumps to that name into the C file `forwarders`. See requant_reexport.

execute_process(COMMAND ${nm} --portability ${objects} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "\n[A-Za-z0-9_]*requant[A-Za-z0-9_]* T" functions "${symbols}")
list(JOIN functions "" functions)

function(write_for_each file line)
  string(REGEX REPLACE "\n([^ ]+) T" "${line}\n" text "${functions}")
  file(CONFIGURE OUTPUT ${file} CONTENT "${text}")
endfunction()

write_for_each(${aliases} [[own\1 = \1;]])
write_for_each(${forwarders} [[void own\1(void); void \1(void) { own\1(); }]])
