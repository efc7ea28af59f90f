-- The largest of a window, with an array of lanes and an integer result.
library ieee;
use ieee.std_logic_1164.all;
use ieee.numeric_std.all;

package windows is
  type window_t is array (0 to 3) of signed(7 downto 0);
end package;

library ieee;
use ieee.std_logic_1164.all;
use ieee.numeric_std.all;
use work.windows.all;

entity largest is
  generic (FAULT : natural := 0);
  port (
    clk, in_valid : in std_logic;
    window : in window_t;
    out_valid : out std_logic := '0';
    result : out integer range -128 to 127
  );
end entity;

architecture rtl of largest is
begin
  process (clk)
    variable best : signed(7 downto 0);
  begin
    if rising_edge(clk) then
      best := window(0);
      for n in 1 to 3 - FAULT loop
        best := maximum(best, window(n));
      end loop;
      result <= to_integer(best);
      out_valid <= in_valid;
    end if;
  end process;
end architecture;
